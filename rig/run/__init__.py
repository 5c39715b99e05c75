"""A run from request to record: launch, the controller, its log, the stored snapshot and resuming."""
