"""The rig file, the one model of every rig, the log and a run's scores."""
