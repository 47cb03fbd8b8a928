"""Readers and writers: KITTI, COCO, bags and the Detection2DArray wire format."""
