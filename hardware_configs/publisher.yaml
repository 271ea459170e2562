# Your own code, sending through recorder.Publisher. It describes its own features, cameras and rate.
# For another machine or port: --endpoint robot=HOST:PORT
name: publisher

sources:
  robot: {endpoint: "tcp://127.0.0.1:5590", protocol: described}
