# A test run that takes a rig from the lease pool `rigs`, and gives it back however it ends.
# It needs a user's token: kubectl create secret generic shunter --from-literal=token=TOKEN
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: testbed-
  labels:
    shunter/pool: k8s
  annotations:
    shunter/cpus: "1"
    shunter/memory: 512Mi
    shunter/gpus: "0"
spec:
  suspend: true
  activeDeadlineSeconds: 7200
  entrypoint: run
  onExit: release
  securityContext: {fsGroup: 10001}
  volumeClaimTemplates:
    - metadata: {name: work}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
  templates:
    - name: run
      steps:
        - - {name: acquire, template: acquire}
        - - {name: test, template: test}

    - name: acquire
      script:
        <<: &step
          image: shunter:local  # Or any image that has the `shunter` command.
          command: [sh, -e]
          workingDir: /work
          volumeMounts: [{name: work, mountPath: /work}]
          env:
            - {name: SHUNTER_URL, value: "http://shunter.shunter.svc:8000"}
            - {name: SHUNTER_TOKEN, valueFrom: {secretKeyRef: {name: shunter, key: token}}}
        source: |
          shunter lease acquire --pool rigs --exclusive --time 2h --name '{{workflow.name}}' > lease.sh

    - name: test
      script:
        <<: *step
        source: |
          . ./lease.sh
          shunter lease renew -- echo "Put your tests here. The rig is $SHUNTER_NODELIST."

    - name: release
      script:
        <<: *step
        source: |
          [ -s lease.sh ] || exit 0  # It never got one.
          . ./lease.sh
          [ '{{workflow.status}}' = Succeeded ] && code=0 || code=1
          shunter lease release --exit-code $code
