// One instance is one glyph or one filled rectangle. Colours are premultiplied, in gamma space.

// The window's width and height in points, and 1 if the target wants linear colour.
@group(0) @binding(0) var<uniform> window: vec4<f32>;
@group(0) @binding(1) var atlas: texture_2d<f32>;

struct Corner {
    @builtin(position) position: vec4<f32>,
    @location(0) texel: vec2<f32>,
    @location(1) color: vec4<f32>,
}

@vertex
fn corner(
    @builtin(vertex_index) index: u32,
    @location(0) rect: vec4<f32>,
    @location(1) texels: vec4<u32>,
    @location(2) color: vec4<f32>,
) -> Corner {
    let is_far = vec2((index & 1u) == 1u, (index & 2u) == 2u);
    let place = select(rect.xy, rect.zw, is_far) / window.xy;
    let texel = vec2<f32>(select(texels.xy, texels.zw, is_far));
    return Corner(vec4(2.0 * place.x - 1.0, 1.0 - 2.0 * place.y, 0.0, 1.0), texel, color);
}

@fragment
fn pixel(corner: Corner) -> @location(0) vec4<f32> {
    let color = corner.color * textureLoad(atlas, vec2<i32>(corner.texel), 0);
    if window.z == 0.0 {
        return color;
    }
    let linear = select(pow((color.rgb + 0.055) / 1.055, vec3(2.4)), color.rgb / 12.92, color.rgb < vec3(0.04045));
    return vec4(linear, color.a);
}
