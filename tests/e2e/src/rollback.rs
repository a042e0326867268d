//! Revisions that are larger than the API server lets one Secret be.

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::keys;
use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

#[tokio::test]
async fn megabytes_that_do_not_compress_are_stored_and_rolled_back_to() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let (mut random, mut lookups) = (ChaCha8Rng::seed_from_u64(1), Vec::new());
    for number in 0..4 {
        let mut noise = vec![0; 570_000];
        random.fill_bytes(&mut noise);
        let source =
            config_map_with(&format!("source-{number}"), json!({"noise": BASE64_STANDARD.encode(noise)}));
        rig.hub.apply(&source).await?;
        lookups.push(reference(&source).with(json!({"into": format!("copy-{number}")})));
    }
    let status = rig
        .install(
            "a",
            rendering(&[]).with(json!({"targetNamespace": "default", "values": {"lookups": lookups}})),
        )
        .await?;
    assert!(json!(*status).to_string().len() < 10_000);
    assert!(rig.revisions().await?.len() > 3);

    rig.roll_out("a", &[&config_map("small")]).await?;
    rig.host.kill();
    rig.annotate("a", keys::ROLLBACK, "1").await?;
    rig.restart().await?;
    rig.rolled_back("a").await?;
    let (source, copy) =
        (rig.hub.live(&config_map("source-3")).await?, rig.hub.live(&config_map("copy-3")).await?);
    assert!(copy["data"]["noise"] == source["data"]["noise"]);
    assert!(copy["metadata"].to_string().len() < 2_000);
    rig.remove("a").await?;
    assert_eq!(rig.revisions().await?.len(), 0);
    Ok(())
}
