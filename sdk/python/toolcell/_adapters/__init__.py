"""What libraries need in order to work in the sandbox, a file for each. `_imports` says when each is used."""
