# yolo_ros 4. Its boxes have class names, image pixels and the image's header.
/**:
  ros__parameters:
    message_type: yolo_msgs/msg/DetectionArray
