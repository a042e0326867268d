apiVersion: v2
name: shop
description: An API that takes orders, and workers that fill them
version: 0.1.0
