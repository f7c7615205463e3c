"""Exports the installed client's Spark Connect descriptors, so that the build needs no protoc."""

import pathlib

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from pyspark.sql.connect.proto import base_pb2


def add(file: FileDescriptor, files: FileDescriptorSet) -> None:
    if all(known.name != file.name for known in files.file):
        for dependency in file.dependencies:
            add(dependency, files)
        file.CopyToProto(files.file.add())


if __name__ == "__main__":
    descriptors = FileDescriptorSet()
    add(base_pb2.DESCRIPTOR, descriptors)
    target = pathlib.Path(__file__).parent.parent / "crates/proto/spark_connect.binpb"
    target.write_bytes(descriptors.SerializeToString(deterministic=True))
