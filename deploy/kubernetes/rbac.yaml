# The least that Shunter needs. Repeat the last RoleBinding for each namespace of a pool.
apiVersion: v1
kind: Namespace
metadata:
  name: shunter
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shunter
  namespace: shunter
---
# What is free on a node depends on the pods of every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shunter-capacity
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shunter-capacity
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shunter-capacity}
subjects:
  - {kind: ServiceAccount, name: shunter, namespace: shunter}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shunter-admission
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  # To clear the start time of a preempted Job, whose nodes could not change otherwise.
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [get, list, watch, patch, delete]
  # To give each pod of a Job its node, and lift its scheduling gate.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shunter-admission
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shunter-admission}
subjects:
  - {kind: ServiceAccount, name: shunter, namespace: shunter}
