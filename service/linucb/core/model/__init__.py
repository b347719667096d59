"""The replicated model. Every replica builds it by applying the records of the updates topic in order."""
