"""The one reader of tables, which serves every command: logs, catalogues and samples, in any supported format."""
