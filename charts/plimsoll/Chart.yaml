apiVersion: v2
name: plimsoll
description: A vertical pod autoscaler for Kubernetes
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [autoscaling, vertical-pod-autoscaler]
annotations:
  licenses: Apache-2.0
