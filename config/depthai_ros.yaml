# depthai-ros 2 with its default network, MobileNet-SSD. The image size comes from camera_info.
# The driver needs `camera.i_nn_type: rgb` and `rgb.i_keep_preview_aspect_ratio: false`.
/**:
  ros__parameters:
    class_names: voc21
    network_size: [300, 300]
    network_fit: stretch
    appearance: false  # the driver's images and detections do not share exact stamps
