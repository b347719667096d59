"""The work behind operators' commands, such as checks, catalogue edits, rollbacks and rebuilds."""
