- id: the-loop-check-ignore
  name: the-loop check-ignore
  description: Local state is ignored and untracked, and portable state is not ignored.
  entry: the-loop check-ignore
  args: [--root, .the-loop]
  language: python
  pass_filenames: false
  always_run: true
- id: the-loop-validate-state
  name: the-loop validate-state
  description: Each state file matches its schema.
  entry: the-loop validate-state
  args: [--root, .the-loop]
  language: python
  pass_filenames: false
  always_run: true
