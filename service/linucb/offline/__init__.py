"""Work without a broker: simulation, replay, estimators and reports."""
