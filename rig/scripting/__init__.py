"""The protocol script API: parameters, loading, traces, matrices and the dry run."""
