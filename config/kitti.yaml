# KITTI's left colour camera, with a detector that gives class names and image pixels.
/**:
  ros__parameters:
    image_size: [1242, 375]  # camera_info, if there is one, replaces it
    prune: true
    rescore: true
    history: true
    appearance: true
