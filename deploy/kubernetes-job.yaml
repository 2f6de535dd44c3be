# Runs one pipeline as an indexed Job, with one shard for each pod. Build the image from deploy/Dockerfile, fill in the
# image, the volume and the pipeline's path, then:
#
#     kubectl create -f deploy/kubernetes-job.yaml
#
# With `dedup`, a mix or a global shuffle, use submit-kubernetes.sh, which creates this Job once for each pass.
#
# Needs Kubernetes 1.29 or later, and AMD's device plugin for `amd.com/gpu`.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: rocpipe-
spec:
  completionMode: Indexed
  completions: 8 # Keep equal to ROCPIPE_SHARDS.
  parallelism: 8
  backoffLimitPerIndex: 4
  podFailurePolicy:
    rules:
      # A pre-empted or evicted pod is started again, and that does not count as a failure.
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      # The pipeline or the command line is wrong, which no retry will fix.
      - action: FailJob
        onExitCodes:
          containerName: rocpipe
          operator: In
          values: [2]
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 10
      containers:
        - name: rocpipe
          image: rocpipe:0.1.0
          args: [run, /data/pipeline.toml, --shard, auto, --device, hip, --json]
          env:
            - name: ROCPIPE_SHARDS # Kubernetes tells a pod its index, but not the count.
              value: "8"
          envFrom:
            - secretRef: # For S3: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and so on.
                name: rocpipe-s3
                optional: true
          resources:
            requests:
              cpu: "16"
              memory: 8Gi
            limits:
              memory: 8Gi
              amd.com/gpu: 1
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: rocpipe-data # ReadWriteMany, unless the output is on S3.
