apiVersion: v2
name: linucb
description: A LinUCB recommendation service on Apache Kafka
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
