//! The calls that no emulator takes: LPAI, GPU and AIC, and an HTP on a device.

use qairn_ir::{Array, DType, Quant, TensorType};
use qairn_qnn::config::{self, PerfProfile};
use qairn_qnn::{Backend, Context, Error, Execution, Kind, Library};

use crate::graphs::*;
use crate::libraries::StandIn;

fn execute(context: &Context, run: &Execution) {
    let mut output = [0; 64];
    context.execute(0, &[&[9; 64]], &mut [&mut output], run).unwrap();
    assert_eq!(output, [9; 64]);
}

/// The calls that follow those of a binary's trial, which ran its graph once.
fn after_trial(library: &StandIn) -> Vec<String> {
    let mut calls = library.calls();
    let end = calls.iter().position(|call| call == "backendFree").unwrap();
    assert_eq!(calls.drain(..=end).filter(|call| call == "graphExecute").count(), 1);
    calls
}

fn lpai(library: &StandIn, json: &str) -> Backend {
    Backend { lpai: config::parse(json).unwrap(), ..library.backend() }
}

#[test]
fn lpai_prepares_on_the_host_and_takes_execute_keys_on_the_device() {
    let host = StandIn::new(Kind::Lpai, &[]);
    let binary = host.backend().compile(&[small("g")]).unwrap().binary;
    let prepare = [
        "backendCreate [0: 2 5]",
        "contextCreate",
        "graphCreate g",
        "graphAddNode FullyConnected",
        "graphFinalize",
        "contextGetBinary",
        "contextFree",
        "backendFree",
    ];
    assert_eq!(host.calls(), prepare);
    let error = host.backend().load(binary.clone()).unwrap_err().to_string();
    assert!(error.starts_with("target_env is adsp, this is an x86 host"), "{error}");

    let device = host.on_device();
    let error = device.backend().compile(&[small("g")]).unwrap_err().to_string();
    assert!(error.contains("only graphs that were prepared offline"), "{error}");
    let v4 = lpai(&device, r#"{"lpai_backend": {"enable_hw_ver": "v4"}}"#);
    assert!(v4.load(binary.clone()).unwrap_err().to_string().contains("--backend_binary"));

    let json = r#"{"lpai_backend": {"target_env": "arm", "enable_hw_ver": "v6"},
                   "lpai_graph": {"execute": {"fps": 30}}}"#;
    let context = lpai(&device, json).load(binary).unwrap();
    let keys = r#"{"ftrt_ratio": 25, "client_type": "non_real_time", "affinity": "hard",
                   "core_selection": 2}"#;
    let changed = Execution { lpai: config::parse(keys).unwrap(), ..Execution::default() };
    for run in [&Execution::default(), &changed, &changed, &Execution::default()] {
        execute(&context, run);
    }
    drop(context);
    let calls = [
        "backendCreate [0: 1 6]",
        "contextCreateFromBinary 7=1",
        "graphRetrieve g",
        "graphSetConfig [201: 30 10 1] [301: 1]",
        "graphFinalize",
        "graphExecute",
        "graphSetConfig [201: 30 25 2] [301: 2 4]",
        "graphExecute",
        "graphExecute",
        "graphSetConfig [201: 30 10 1] [301: 1]",
        "graphExecute",
        "contextFree",
        "backendFree",
    ];
    assert_eq!(after_trial(&device), calls);
}

#[test]
fn lpai_simulates_on_the_host_for_target_env_x86() {
    let library = StandIn::new(Kind::Lpai, &[]);
    let backend = lpai(&library, r#"{"lpai_backend": {"target_env": "x86"}}"#);
    assert!(backend.library.is_emulator());
    let binary = backend.compile(&[small("g")]).unwrap().binary;
    library.calls();
    execute(&backend.load(binary).unwrap(), &Execution::default());
    assert_eq!(library.calls()[..2], ["backendCreate [0: 0 5]", "contextCreateFromBinary"]);
}

#[test]
fn gpu_and_aic_get_no_settings_of_the_htp() {
    for kind in [Kind::Gpu, Kind::Aic] {
        let library = StandIn::new(kind, &[]);
        let backend = Backend { target: Some("SM8550".parse().unwrap()), ..library.backend() };
        let binary = backend.compile(&[small("g")]).unwrap().binary;
        assert_eq!(library.calls()[..3], ["backendCreate", "contextCreate", "graphCreate g"]);
        let context = backend.load(binary).unwrap();
        assert_eq!((context.info().kind(), context.info().target()), (Some(kind), None));
        execute(&context, &Execution::default());
        let calls = ["backendCreate", "contextCreateFromBinary", "graphRetrieve g", "graphExecute"];
        assert_eq!(library.calls(), calls);

        let weights = Array::new([4, 4], vec![1f32; 16]);
        let floats = dense("g", TensorType::new(DType::F32, [1, 4]), weights);
        let reason =
            "FullyConnected takes no float32 (QNN error 3110: the op is not valid for this chip)";
        assert_eq!(backend.validate(&floats).unwrap()[0].reason, reason);
    }
}

#[test]
fn an_npu_gets_its_load_settings_and_votes_for_clocks() {
    let binary = htp("QCS6490").compile(&[small("g")]).unwrap().binary;
    let device = StandIn::new(Kind::Htp, &[]).on_device();
    let mut backend = device.backend();
    assert!(!backend.library.is_emulator());
    assert_eq!(backend.local_target(), Ok("QCS6490".parse().ok()));
    let json = r#"{"context": {"init_acceleration": true}, "devices": [{"pd_session": "signed",
                   "cores": [{"perf_profile": "burst", "rpc_control_latency": 50}]}]}"#;
    backend.htp = config::parse(json).unwrap();
    let json = r#"{"context_configs": {"context_priority": "high"},
                   "graph_configs": [{"graph_name": "g", "graph_priority": "normal"}]}"#;
    backend.file = config::parse(json).unwrap();
    device.calls();
    let context = backend.load(binary).unwrap();
    for perf_profile in [None, None, Some(PerfProfile::PowerSaver)] {
        execute(&context, &Execution { perf_profile, ..Execution::default() });
    }
    drop(context);
    let calls = [
        "backendCreate",
        "deviceCreate [2 0 1]",
        "contextCreateFromBinary 1=200 [8 0 1]",
        "graphRetrieve g",
        "graphSetConfig 3=100",
        "powerCreate",
        "powerSet 1 7 1 0 16 1 40 0 0 1 160 160 160 1 160 160 160",
        "powerSet 2 50",
        "graphExecute",
        "graphExecute",
        "powerCreate",
        "powerSet 1 7 1 1 16 1 1000 0 0 1 64 64 64 1 64 64 64",
        "powerSet 2 50",
        "powerDestroy",
        "graphExecute",
        "powerDestroy",
        "contextFree",
        "deviceFree",
        "backendFree",
    ];
    assert_eq!(after_trial(&device), calls);

    let graph = dense("g", bytes(&[1, 32]), weights(32, Quant::PerTensor(grid(0.001, 0))));
    device.backend().compile(&[graph]).unwrap();
    assert!(device.calls().contains(&"deviceCreate [0 93]".into()), "it compiles for its own chip");
}

#[test]
fn an_npu_says_why_it_cannot_load_a_binary() {
    let device = StandIn::new(Kind::Htp, &["REFUSE"]).on_device();
    let error = |chip| {
        let binary = htp(chip).compile(&[small("g")]).unwrap().binary;
        device.backend().load(binary).unwrap_err().to_string()
    };
    assert!(error("SM8550").starts_with("the binary was built for SM8550 (v73), this is QCS6490"));
    assert!(error("SM8350").contains("this is QCS6490 (v68) with 2 MB of VTCM, not 4"));
    let error = error("QCS6490");
    assert!(
        error.contains("built with QAIRT v2.") && error.contains("this is v2.39.0.1"),
        "{error}"
    );
    assert!(error.contains("cannot read this"), "{error}");
}

#[test]
fn a_binary_that_crashes_an_npus_library_is_an_error() {
    let host = StandIn::new(Kind::Lpai, &["FRAGILE"]);
    let whole = host.backend().compile(&[small("g")]).unwrap().binary;
    let device = host.on_device();
    // From the second round on, this process has used the library.
    for damage in [1, 2, 1] {
        let mut binary = whole.to_vec();
        binary[7] = damage;
        let error = device.backend().load(binary.into()).unwrap_err().to_string();
        assert!(error.starts_with("the library crashed") && error.contains("damaged"), "{error}");
        execute(&device.backend().load(whole.clone()).unwrap(), &Execution::default());
    }
}

#[test]
fn the_wrong_library_is_refused() {
    let old = StandIn::new(Kind::Gpu, &["CORE_VERSION=3,0,0"]);
    let error = old.backend().build_id().unwrap_err().to_string();
    assert!(error.contains("has version 3.0.0 of the QNN API"), "{error}");

    let gpu = StandIn::new(Kind::Gpu, &[]);
    let find = |name| Library::find(Kind::Htp, Some(&gpu.file(name)));
    let error = Backend::new(find("libQnnGpu.so").unwrap()).build_id().unwrap_err().to_string();
    assert!(error.ends_with("libQnnGpu.so is the GPU backend, not HTP"), "{error}");
    assert!(matches!(find("libQnnHtp.so"), Err(Error::Missing(_))));
    std::fs::remove_file(gpu.file("libQnnSystem.so")).unwrap();
    let binary = htp("QCS6490").compile(&[small("g")]).unwrap().binary;
    let error = gpu.backend().load(binary).unwrap_err().to_string();
    assert_eq!(error, "the binary was built for HTP, this is GPU; run it on HTP");
}
