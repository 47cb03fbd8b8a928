"""The baseline of bag.py: copy a bag through rosbags. Usage: bag_copy.py SOURCE TARGET STORAGE"""

import sys

from rosbags.rosbag2 import Reader, StoragePlugin, Writer

source, target, storage = sys.argv[1:]
plugin = StoragePlugin[storage.upper()]
with Reader(source) as reader, Writer(target, version=8, storage_plugin=plugin) as writer:
    copies = {
        old.id: writer.add_connection(
            old.topic,
            old.msgtype,
            msgdef=old.msgdef.data,
            rihs01=old.digest,
            offered_qos_profiles=old.ext.offered_qos_profiles,
        )
        for old in reader.connections
    }
    for old, time, data in reader.messages():
        writer.write(copies[old.id], time, data)
