"""What runs a study: the stage cache, the scheduler and the executors."""
