"""The `linucb` command, with one module for each group of commands. `main` lists them and holds their help."""
