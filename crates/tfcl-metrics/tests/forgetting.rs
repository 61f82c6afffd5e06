//! Forgetting matrices worked out on paper.

use tfcl_metrics::{Better, ForgettingMatrix};

fn matrix(better: Better, rows: &[&[f64]]) -> ForgettingMatrix {
    let mut matrix = ForgettingMatrix::new(["a", "b", "c"].map(String::from).into(), better);
    rows.iter().for_each(|row| matrix.push(row.to_vec()).unwrap());
    matrix
}

#[test]
fn accuracy_on_two_domains() {
    let accuracy = matrix(Better::Higher, &[&[0.75], &[0.5, 1.0]]);
    assert_eq!((accuracy.average(), accuracy.forgetting()), (Some(0.75), Some(0.25)));
    assert_eq!(matrix(Better::Higher, &[&[0.75]]).forgetting(), None);
}

#[test]
fn fid_on_three_domains_is_better_when_lower() {
    let fid = matrix(Better::Lower, &[&[30.0], &[20.0, 50.0], &[40.0, 44.0, 6.0]]);
    assert_eq!([0, 1, 2].map(|domain| fid.forgetting_of(domain)), [Some(20.0), Some(-6.0), None]);
    assert_eq!((fid.average(), fid.forgetting()), (Some(30.0), Some(7.0)));
    assert_eq!(serde_json::from_str::<ForgettingMatrix>(&serde_json::to_string(&fid).unwrap()).unwrap(), fid);
}

#[test]
fn rows_that_do_not_fit_are_refused() {
    let mut fid = matrix(Better::Lower, &[&[1.0, 2.0]]);
    assert!(fid.push(vec![1.0]).unwrap_err().to_string().contains("2 to 3 scores, not 1"));
    assert!(fid.push(vec![1.0, f64::NAN]).unwrap_err().to_string().contains("score of b"));
    assert!(serde_json::from_str::<ForgettingMatrix>(r#"{"domains":[],"better":"lower","rows":[[1]]}"#).is_err());
}
