# Uncompressed RGB, BGR and grey pictures in msgpack-numpy's form.
# It is a template for a publisher of your own, which sends
#   msgpack.packb({"t": time.time(), "front": rgb, "wrist": bgr, "grey": grey, "q": q, "target": target},
#                 default=msgpack_numpy.encode)
# Only arrays of plain numbers are read. A message with a pickled one is refused.
name: raw_arrays
fps: 30

sources:
  robot:
    endpoint: tcp://127.0.0.1:5560    # a 640x480 colour camera takes 220 Mbit/s, so stay on one machine
    protocol: msgpack
    time_field: t

cameras:                              # uint8; each is the field of its own name, unless it has a `key`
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
