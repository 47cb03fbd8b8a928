# Isaac ROS YOLOv8 with COCO weights. The image size comes from camera_info.
/**:
  ros__parameters:
    class_names: coco80
    network_size: [640, 640]  # the encoder's network_image_width and network_image_height
    network_fit: letterbox    # the encoder centres the image between black bars
