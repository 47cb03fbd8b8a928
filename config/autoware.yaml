# Autoware's camera detectors, such as tensorrt_yolox, on one `rois` topic.
/**:
  ros__parameters:
    message_type: tier4_perception_msgs/msg/DetectedObjectsWithFeature
