"""The experiment compares the bandit with the application's own baseline, which a share of the users still gets."""
