//! The `admission.k8s.io/v1` protocol. The object under review is left unparsed until it is wanted.

use base64::{Engine, engine::general_purpose::STANDARD};
use json_patch::PatchOperation;
use plimsoll_api::autoscaler::{Invalid, Kind};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::metrics::Subject;

#[derive(Deserialize)]
struct Review<R> {
    request: R,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Request<'a> {
    pub(crate) uid: String,
    pub(crate) namespace: String,
    name: String,
    operation: String,
    resource: GroupResource,
    sub_resource: String,
    #[serde(borrow)]
    pub(crate) object: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(crate) old_object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupResource {
    group: String,
    resource: String,
}

impl<'a> Request<'a> {
    /// The error is the request's UID if that at least can be read, since an answer needs it.
    pub(crate) fn parse(body: &'a [u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Uid {
            uid: String,
        }

        let uid = |_| {
            serde_json::from_slice::<Review<Uid>>(body)
                .map(|review| review.request.uid)
                .unwrap_or_default()
        };
        serde_json::from_slice::<Review<Self>>(body).map(|review| review.request).map_err(uid)
    }

    /// What is to be reviewed, whatever else the webhook may have been registered for.
    pub(crate) fn subject(&self) -> Subject {
        let GroupResource { group, resource } = &self.resource;
        match (
            group.as_str(),
            resource.as_str(),
            self.sub_resource.as_str(),
            self.operation.as_str(),
        ) {
            ("", "pods", "", "CREATE" | "") => Subject::Pod,
            (group, resource, "", "CREATE" | "UPDATE" | "") => {
                Kind::of_resource(group, resource).map_or(Subject::Unknown, Subject::Autoscaler)
            }
            _ => Subject::Unknown,
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }
}

/// The default admits the object as it is.
#[derive(Default)]
pub(crate) struct Answer {
    pub(crate) patch: Vec<PatchOperation>,
    pub(crate) warnings: Vec<String>,
    /// The autoscaler's kind and name, and why it is denied.
    pub(crate) denial: Option<(Kind, String, Invalid)>,
}

impl Answer {
    pub(crate) fn into_review(self, uid: &str) -> Value {
        let mut response = json!({ "uid": uid, "allowed": self.denial.is_none() });
        if let Some((kind, name, invalid)) = self.denial {
            response["status"] = invalid_status(kind, &name, &invalid);
        } else if let (false, Ok(patch)) = (self.patch.is_empty(), serde_json::to_vec(&self.patch))
        {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = STANDARD.encode(patch).into();
        }
        if !self.warnings.is_empty() {
            response["warnings"] = self.warnings.into();
        }
        json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response })
    }
}

fn invalid_status(kind: Kind, name: &str, invalid: &Invalid) -> Value {
    let resource = kind.api_resource();
    let causes = invalid.0.iter().map(|error| json!({ "reason": "FieldValueInvalid", "field": error.field, "message": error.reason }));
    json!({
        "status": "Failure",
        "code": 422,
        "reason": "Invalid",
        "message": format!("{} {name:?} is invalid: {invalid}", resource.kind),
        "details": { "group": resource.group, "kind": resource.kind, "name": name, "causes": causes.collect::<Vec<_>>() },
    })
}
