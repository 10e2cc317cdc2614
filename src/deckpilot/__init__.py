"""From a PyTorch model to a Crazyflie that follows a person."""
