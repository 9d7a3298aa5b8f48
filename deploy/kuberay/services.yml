# What outlasts each try of the job: the run directory's volume, and Redis.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: qfleet-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 20Gi }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: qfleet-redis
spec:
  replicas: 1
  strategy: { type: Recreate } # two at once would be two boards
  selector:
    matchLabels: { app: qfleet-redis }
  template:
    metadata:
      labels: { app: qfleet-redis }
    spec:
      securityContext: { runAsNonRoot: true, runAsUser: 999 }
      containers:
        - name: redis
          image: redis:8
          command: [sh, -c, 'echo "requirepass $REDIS_PASSWORD" | redis-server - --save ""']
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: qfleet, key: redis-password }
          readinessProbe:
            tcpSocket: { port: 6379 }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: qfleet-redis
spec:
  selector: { app: qfleet-redis }
  ports:
    - { port: 6379 }
