mod credentials;
mod http2;
