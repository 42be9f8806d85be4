"""What an operator asks for: status, doctor, init, attach and commands from the terminal."""
