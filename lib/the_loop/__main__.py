from the_loop.commands.main import main

main()
