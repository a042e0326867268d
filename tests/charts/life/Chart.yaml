apiVersion: v2
name: life.example.com
description: Has an object for each of Helm's rules about installing, upgrading, rolling back and uninstalling
version: 1.0.0
