"""The estimators, each behind the streaming interface of `estimation.interface`."""
