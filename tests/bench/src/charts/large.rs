//! Writes charts whose output is about 3 MB.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

const CRDS: usize = 10;
const WORKLOADS: usize = 1500;

/// As in an operator's chart, the templates are CRDs with little to fill in. The time goes to reading YAML.
pub(super) fn of_crds(parent: &Path) -> Result<PathBuf> {
    let schema = indent(&schema(4), 8);
    let crd = |number| {
        format!(
            "---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: thing{number}s.example.com
  labels:
    release: {{{{ .Release.Name }}}}
spec:
  group: example.com
  scope: Namespaced
  names:
    kind: Thing{number}
    plural: thing{number}s
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
{schema}"
        )
    };
    write(&parent.join("crds"), "", &(0..CRDS).map(crd).collect::<String>())
}

/// A loop makes many small objects with `include` and `toYaml`. The time goes to running templates.
pub(super) fn of_workloads(parent: &Path) -> Result<PathBuf> {
    let variables: String = (0..12)
        .map(|number| format!("- name: SETTING_NUMBER_{number}\n  value: the value of it\n"))
        .collect();
    let values = format!(
        "count: {WORKLOADS}
resources:
  requests: {{cpu: 100m, memory: 128Mi}}
  limits: {{memory: 1Gi}}
env:
{variables}"
    );
    write(&parent.join("workloads"), &values, WORKLOAD_TEMPLATE)
}

const WORKLOAD_TEMPLATE: &str = r#"{{- define "labels" -}}
app.kubernetes.io/name: {{ .name | trunc 63 | trimSuffix "-" }}
app.kubernetes.io/instance: {{ .root.Release.Name }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}
{{- range $number := until (int .Values.count) }}
{{- $scope := dict "root" $ "name" (printf "worker-%d" $number) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $scope.name }}
  labels:
    {{- include "labels" $scope | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "labels" $scope | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "labels" $scope | nindent 8 }}
    spec:
      containers:
      - name: worker
        image: "example.com/worker:{{ $.Chart.Version }}"
        args:
        - --name={{ $scope.name }}
        - --log-format=json
        ports:
        - name: metrics
          containerPort: 8080
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
        resources:
          {{- toYaml $.Values.resources | nindent 10 }}
        env:
          {{- toYaml $.Values.env | nindent 10 }}
{{- end }}
"#;

/// In the shape that controller-gen gives.
fn schema(depth: usize) -> String {
    let description = "description: |-
  The field selects what the controller does with the resource when it changes.
  More info: https://example.com/docs/concepts/fields#selectors
";
    if depth == 0 {
        return format!("{description}type: string\n");
    }
    let field = indent(&schema(depth - 1), 4);
    let count = if depth == 4 { 6 } else { 5 };
    let fields: String = (0..count).map(|number| format!("  someField{number}:\n{field}")).collect();
    format!("{description}properties:\n{fields}required:\n- someField0\ntype: object\n")
}

fn indent(text: &str, spaces: usize) -> String {
    text.lines().map(|line| format!("{:spaces$}{line}\n", "")).collect()
}

fn write(chart: &Path, values: &str, template: &str) -> Result<PathBuf> {
    fs::create_dir_all(chart.join("templates"))?;
    fs::write(chart.join("Chart.yaml"), "apiVersion: v2\nname: large\nversion: 1.0.0\n")?;
    fs::write(chart.join("values.yaml"), values)?;
    fs::write(chart.join("templates/all.yaml"), template)?;
    Ok(chart.into())
}
