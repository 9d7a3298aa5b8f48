# A run on KubeRay 1.5.1 or later. Set the images, and make the secret first: see docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: qfleet
spec:
  # One line for every try: it starts the run, goes on with it, or finds it done.
  entrypoint: >-
    qfleet train pong --steps 50M --resume --run-dir runs/run --address auto --monitor 0.0.0.0:8400
  backoffLimit: 10 # each try gets a new cluster
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: { mode: token }
    headGroupSpec:
      rayStartParams: { num-cpus: "0" } # it supervises, and gets no roles
      template:
        spec:
          securityContext: &not-root
            runAsNonRoot: true
            runAsUser: 1000
            fsGroup: 1000
          containers:
            - name: head
              image: qfleet
              env:
                - { name: RAY_JOB_STOP_WAIT_TIME_S, value: "30" } # time to checkpoint
                - name: REDIS_PASSWORD
                  valueFrom:
                    secretKeyRef: { name: qfleet, key: redis-password }
                - { name: QFLEET_REDIS, value: "redis://:$(REDIS_PASSWORD)@qfleet-redis:6379" }
                - name: QFLEET_MONITOR_TOKEN
                  valueFrom:
                    secretKeyRef: { name: qfleet, key: monitor-token }
              ports:
                - { name: gcs-server, containerPort: 6379 }
                - { name: dashboard, containerPort: 8265 }
                - { name: monitor, containerPort: 8400 }
              # Ray's own checks: the job, and so the monitor, starts only once the pods are ready.
              readinessProbe: &ray-is-up
                httpGet: { path: /api/healthz, port: 52365 }
                initialDelaySeconds: 10
                timeoutSeconds: 5
              livenessProbe: &ray-stays-up
                <<: *ray-is-up
                failureThreshold: 30
              resources:
                requests: { cpu: "2", memory: 4Gi }
                limits: { cpu: "2", memory: 4Gi }
              volumeMounts:
                - { name: runs, mountPath: /home/qfleet/runs }
          volumes:
            - name: runs
              persistentVolumeClaim: { claimName: qfleet-runs }
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            securityContext: *not-root
            tolerations:
              - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
            containers:
              - name: worker
                image: qfleet:cuda
                readinessProbe: *ray-is-up
                livenessProbe: *ray-stays-up
                resources:
                  requests: { cpu: "4", memory: 16Gi }
                  limits: { cpu: "4", memory: 16Gi, nvidia.com/gpu: "1" }
      - groupName: cpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 64
        rayStartParams: {}
        template:
          spec:
            securityContext: *not-root
            containers:
              - name: worker
                image: qfleet
                readinessProbe: *ray-is-up
                livenessProbe: *ray-stays-up
                resources:
                  requests: { cpu: "8", memory: 16Gi }
                  limits: { cpu: "8", memory: 16Gi }
