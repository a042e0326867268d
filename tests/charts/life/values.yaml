checkImage: example.com/check
