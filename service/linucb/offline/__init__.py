"""Works on files and needs no broker: reads logs, and trains, evaluates or fits a reduction on them."""
