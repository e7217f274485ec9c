"""Pools whose jobs are Jobs and Argo Workflows in a Kubernetes cluster. See docs/kubernetes.md."""
