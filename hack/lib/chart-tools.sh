# shellcheck shell=bash
# The programs that only the chart's tests need. Needs messages.sh and programs.sh.

readonly HELM3_VERSION=3.19.0

# The chart is for Helm 3 too, whichever Helm the clusters use.
helm3_path() {
  local prefix
  prefix=$(conda_prefix "kubernetes-helm=$HELM3_VERSION" || release_prefix helm "$HELM3_VERSION") ||
    die "Helm $HELM3_VERSION could not be installed"
  echo "$prefix/bin/helm"
}
