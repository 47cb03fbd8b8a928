# The bundled model: ctx-verifier build tools/bundled.yaml -o ctx_verifier/bundled.npz
# docs/results.md describes the folders CTX_DATA and CTX_IMAGES.
licence: CC BY-NC-SA 3.0 (non-commercial), as it is trained on KITTI, MOT17, BDD100K and VOC

sets:
  - name: kitti
    labels: $CTX_IMAGES/kitti-object/label_2
    images: $CTX_IMAGES/kitti-object/image_2
    detections:
      yolox-nano: $CTX_IMAGES/kitti-object/detections/yolox-nano
      nanodet: $CTX_IMAGES/kitti-object/detections/nanodet
  - name: bdd100k
    labels: $CTX_IMAGES/bdd100k/instances.json
    images: $CTX_IMAGES/bdd100k/images
    detections:
      yolox-nano: $CTX_IMAGES/bdd100k/detections/yolox-nano.json
      nanodet: $CTX_IMAGES/bdd100k/detections/nanodet.json
  # VOC has no truck class, so a vehicle's box on nothing may be right.
  - name: voc-train
    labels: $CTX_IMAGES/voc2007/instances_train.json
    images: $CTX_IMAGES/voc2007/images
    unlabelled: [truck]
    detections:
      yolox-nano: $CTX_IMAGES/voc2007/detections/yolox-nano_train.json
      nanodet: $CTX_IMAGES/voc2007/detections/nanodet_train.json
  - name: voc-a
    labels: $CTX_IMAGES/voc2007/instances_a.json
    images: $CTX_IMAGES/voc2007/images
    classes: [person]
    detections:
      yolox-nano: $CTX_IMAGES/voc2007/detections/yolox-nano_a.json
      nanodet: $CTX_IMAGES/voc2007/detections/nanodet_a.json
      mobilenet-yolov3: $CTX_IMAGES/voc2007/detections/mobilenet-yolov3_a.json
  - name: kitti
    labels: $CTX_IMAGES/kitti-clips/label_02
    images: $CTX_IMAGES/kitti-clips/image_02
    detections:
      yolox: $CTX_IMAGES/kitti-clips/detections/yolox
      yolov3: $CTX_IMAGES/kitti-clips/detections/yolov3
      rrc: $CTX_IMAGES/kitti-clips/detections/rrc
      pointrcnn: $CTX_IMAGES/kitti-clips/detections/pointrcnn

  # Boxes alone.
  - name: kitti
    labels: $CTX_DATA/kitti-tracking/label_02
    detections:
      yolox: $CTX_DATA/kitti-tracking/detections/yolox
      yolov3: $CTX_DATA/kitti-tracking/detections/yolov3
      rrc: $CTX_DATA/kitti-tracking/detections/rrc
      pointrcnn: $CTX_DATA/kitti-tracking/detections/pointrcnn
  - name: kitti
    labels: $CTX_DATA/kitti-object/label_2
    detections:
      frustum: $CTX_DATA/kitti-object/detections/frustum
  - name: mot17
    labels: $CTX_DATA/mot17/label_02
    image_size: [1920, 1080]
    fps: 30
    sequences: ["0002", "0004"]
    detections:
      yolox: $CTX_DATA/mot17/detections/yolox
  - name: mot17
    labels: $CTX_DATA/mot17/label_02
    image_size: [1920, 1080]
    fps: 25
    sequences: ["0013"]
    detections:
      yolox: $CTX_DATA/mot17/detections/yolox

# The object set's drives that are tracking sequences too.
same_drives:
  kitti/2011_09_26_drive_0005_sync: kitti/0000
  kitti/2011_09_26_drive_0009_sync: kitti/0001
  kitti/2011_09_26_drive_0013_sync: kitti/0003
  kitti/2011_09_26_drive_0014_sync: kitti/0004
  kitti/2011_09_26_drive_0015_sync: kitti/0005
  kitti/2011_09_26_drive_0018_sync: kitti/0006
  kitti/2011_09_26_drive_0036_sync: kitti/0009
  kitti/2011_09_26_drive_0056_sync: kitti/0010
  kitti/2011_09_26_drive_0059_sync: kitti/0011
  kitti/2011_09_26_drive_0060_sync: kitti/0012
  kitti/2011_09_28_drive_0001_sync: kitti/0014
  kitti/2011_09_28_drive_0002_sync: kitti/0015
  kitti/2011_09_28_drive_0043_sync: kitti/0017
  kitti/2011_09_29_drive_0071_sync: kitti/0019
  kitti/2011_10_03_drive_0047_sync: kitti/0020

combiner:
  - kitti/000[45]
  - kitti/001[045]
  - kitti/2011_09_26_drive_0039_sync
  - kitti/2011_09_26_drive_0084_sync
  - kitti/2011_09_26_drive_0106_sync
  - kitti/2011_09_28_drive_0016_sync
  - kitti/2011_09_28_drive_0037_sync
  - bdd100k/3[6-9]
  - bdd100k/4[0-7]
  - voc-a/*

# The results are measured on these.
held_out:
  - kitti/000[019]
  - kitti/0011
  - kitti/0020
  - kitti/2011_09_26_drive_0093_sync
  - kitti/2011_09_26_drive_0104_sync
  - kitti/2011_09_26_drive_0117_sync
  - kitti/2011_09_28_drive_003[89]_sync
  - bdd100k/4[89]
  - bdd100k/5?
