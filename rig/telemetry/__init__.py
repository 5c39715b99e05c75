"""The live status of a run, its subscribers, and attaching from another process."""
