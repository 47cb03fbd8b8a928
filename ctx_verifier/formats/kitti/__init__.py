"""KITTI's tracking and object formats."""
