"""A simulated Crazyflie with its deck, in a rendered room."""
