"""The work of `linucb init`, which guesses settings from sample events and then tries them on those samples."""
