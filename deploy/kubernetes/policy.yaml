# Keeps a labelled Job or Workflow from getting past the queue. It needs Kubernetes 1.30.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shunter-queue
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: shunter/pool, operator: Exists}
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE]}
      - {apiGroups: [argoproj.io], apiVersions: ["*"], resources: [workflows], operations: [CREATE, UPDATE]}
  matchConditions:
    # Change this if Shunter signs in as someone else.
    - name: not-shunter
      expression: request.userInfo.username != 'system:serviceaccount:shunter:shunter'
    - name: keeps-the-label
      expression: object.metadata.?labels['shunter/pool'].hasValue()
  variables:
    - name: wasLabelled
      expression: oldObject != null && oldObject.metadata.?labels['shunter/pool'].hasValue()
    - name: wasRunning
      expression: variables.wasLabelled && !oldObject.spec.?suspend.orValue(false)
    - name: admission
      expression: object.metadata.?annotations['shunter/admission'].orValue('')
    - name: oldAdmission
      expression: "oldObject == null ? '' : oldObject.metadata.?annotations['shunter/admission'].orValue('')"
    # A Workflow keeps its room while it is paused, so `argo resume` may go on with it.
    - name: isResumed
      expression: request.kind.kind == 'Workflow' && variables.wasLabelled && variables.oldAdmission != ''
  validations:
    - expression: object.spec.?suspend.orValue(false) || variables.wasRunning || variables.isResumed
      message: "with the label shunter/pool, it needs spec.suspend: true; Shunter unsuspends it in its turn"
    - expression: variables.admission == variables.oldAdmission
      message: only Shunter may set or change the annotation shunter/admission
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shunter-queue
spec:
  policyName: shunter-queue
  validationActions: [Deny]
