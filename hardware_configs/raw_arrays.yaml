# Uncompressed RGB, BGR and grey images in msgpack-numpy's form.
# A template for your own publisher, which sends
#   msgpack.packb({"t": time.time(), "front": rgb, "wrist": bgr, "grey": grey, "q": q, "target": target},
#                 default=msgpack_numpy.encode)
# Only arrays of plain numbers are read. A message with a pickled array is rejected.
name: raw_arrays
fps: 30

sources:
  robot:
    endpoint: tcp://127.0.0.1:5560    # a 640x480 colour camera takes 220 Mbit/s, so stay on one machine
    protocol: msgpack
    time_field: t

cameras:                              # uint8; the field has the camera's name, unless you set `key`
  front: {source: robot, colors: rgb}    # (H, W, 3)
  wrist: {source: robot, colors: bgr}    # as OpenCV reads a camera
  grey: {source: robot}                  # (H, W) or (H, W, 1); stored as three equal channels

features:
  observation.state:
    parts:
      arm: {source: robot, field: q, size: 6}
  action:
    parts:
      arm: {source: robot, field: target, size: 6}
