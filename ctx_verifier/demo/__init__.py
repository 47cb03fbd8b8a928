"""The generated drive, the player, the camera source and the demo detector."""
