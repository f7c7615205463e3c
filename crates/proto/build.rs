use prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=spark_connect.binpb");
    let descriptors = prost_types::FileDescriptorSet::decode(include_bytes!("spark_connect.binpb").as_slice())?;
    tonic_prost_build::configure()
        .build_client(false)
        .bytes(".")
        .btree_map(".")
        .codec_path("crate::codec::DepthLimitedCodec")
        .compile_fds(descriptors)?;
    Ok(())
}
