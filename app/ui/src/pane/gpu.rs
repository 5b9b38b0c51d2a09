//! Keeps each pane's mesh on the GPU. Through egui, every mesh would be copied and uploaded
//! again in every frame, which for sixteen panes costs more than all the rest of the window.

use std::sync::{Arc, OnceLock};

use eframe::egui_wgpu::{Callback, CallbackResources, CallbackTrait, RenderState, ScreenDescriptor};
use eframe::wgpu::util::{BufferInitDescriptor, DeviceExt};
use eframe::wgpu::{self, BufferUsages};
use egui::{Color32, PaintCallback, PaintCallbackInfo, Rect, TextureId};

/// The corner of egui's font atlas is white, for quads that are only filled.
pub const SOLID: [u16; 4] = [0; 4];

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Quad {
    pub rect: Rect,
    /// Left, top, right and bottom in the font atlas.
    pub texels: [u16; 4],
    pub color: Color32,
}

#[derive(Clone)]
pub struct Mesh(Arc<(Vec<Quad>, OnceLock<wgpu::Buffer>)>);

impl Mesh {
    pub fn new(quads: Vec<Quad>) -> Self {
        Self(Arc::new((quads, OnceLock::new())))
    }

    /// Returns the mesh's allocation for the next mesh to reuse.
    pub fn recycle(self) -> Vec<Quad> {
        let mut quads = Arc::into_inner(self.0).unwrap_or_default().0;
        quads.clear();
        quads
    }

    pub fn shape(&self, rect: Rect) -> PaintCallback {
        Callback::new_paint_callback(rect, self.clone())
    }
}

struct Pipeline {
    pipeline: wgpu::RenderPipeline,
    window: wgpu::Buffer,
    /// The current contents of the `window` buffer.
    uniform: [f32; 4],
    atlas: wgpu::Texture,
    bindings: wgpu::BindGroup,
}

/// Call it in every frame. egui uploads a new atlas only after the frame that made it, so that
/// frame must be followed by another.
pub fn bind_atlas(gpu: &RenderState) {
    let mut renderer = gpu.renderer.write();
    let Some(atlas) = renderer.texture(&TextureId::default()).and_then(|texture| texture.texture.clone())
    else {
        return;
    };
    let pipeline = match renderer.callback_resources.remove::<Pipeline>() {
        Some(bound) if bound.atlas == atlas => bound,
        outdated => {
            let pipeline = outdated.map_or_else(|| create_pipeline(gpu), |outdated| outdated.pipeline);
            let usage = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
            let window = gpu.device.create_buffer_init(&BufferInitDescriptor {
                label: Some("window"),
                contents: &[0; 16],
                usage,
            });
            let view = atlas.create_view(&wgpu::TextureViewDescriptor::default());
            let entries = &[
                wgpu::BindGroupEntry { binding: 0, resource: window.as_entire_binding() },
                wgpu::BindGroupEntry { binding: 1, resource: wgpu::BindingResource::TextureView(&view) },
            ];
            let bindings = gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: Some("panes"),
                layout: &pipeline.get_bind_group_layout(0),
                entries,
            });
            Pipeline {
                pipeline,
                window,
                uniform: [0.0, 0.0, gpu.target_format.is_srgb().into(), 0.0],
                atlas,
                bindings,
            }
        }
    };
    renderer.callback_resources.insert(pipeline);
}

fn create_pipeline(gpu: &RenderState) -> wgpu::RenderPipeline {
    let module = &gpu.device.create_shader_module(wgpu::include_wgsl!("quads.wgsl"));
    let quads = wgpu::VertexBufferLayout {
        array_stride: size_of::<Quad>() as u64,
        step_mode: wgpu::VertexStepMode::Instance,
        attributes: &wgpu::vertex_attr_array![0 => Float32x4, 1 => Uint16x4, 2 => Unorm8x4],
    };
    let target = wgpu::ColorTargetState {
        blend: Some(wgpu::BlendState::PREMULTIPLIED_ALPHA_BLENDING),
        ..gpu.target_format.into()
    };
    gpu.device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
        label: Some("panes"),
        layout: None,
        vertex: wgpu::VertexState {
            module,
            entry_point: None,
            buffers: &[Some(quads)],
            compilation_options: Default::default(),
        },
        fragment: Some(wgpu::FragmentState {
            module,
            entry_point: None,
            targets: &[Some(target)],
            compilation_options: Default::default(),
        }),
        primitive: wgpu::PrimitiveState {
            topology: wgpu::PrimitiveTopology::TriangleStrip,
            ..Default::default()
        },
        depth_stencil: None,
        multisample: wgpu::MultisampleState::default(),
        multiview_mask: None,
        cache: None,
    })
}

impl CallbackTrait for Mesh {
    fn prepare(
        &self,
        device: &wgpu::Device,
        queue: &wgpu::Queue,
        screen: &ScreenDescriptor,
        _: &mut wgpu::CommandEncoder,
        resources: &mut CallbackResources,
    ) -> Vec<wgpu::CommandBuffer> {
        let size = screen.size_in_pixels.map(|side| side as f32 / screen.pixels_per_point);
        if let Some(pipeline) =
            resources.get_mut::<Pipeline>().filter(|pipeline| pipeline.uniform[..2] != size)
        {
            pipeline.uniform[..2].copy_from_slice(&size);
            queue.write_buffer(&pipeline.window, 0, bytemuck::bytes_of(&pipeline.uniform));
        }
        let (quads, buffer) = &*self.0;
        if !quads.is_empty() {
            let contents = bytemuck::cast_slice(quads);
            buffer.get_or_init(|| {
                device.create_buffer_init(&BufferInitDescriptor {
                    label: Some("pane"),
                    contents,
                    usage: BufferUsages::VERTEX,
                })
            });
        }
        Vec::new()
    }

    fn paint(
        &self,
        info: PaintCallbackInfo,
        pass: &mut wgpu::RenderPass<'static>,
        resources: &CallbackResources,
    ) {
        let (quads, buffer) = &*self.0;
        let Some((buffer, pipeline)) = buffer.get().zip(resources.get::<Pipeline>()) else { return };
        let [width, height] = info.screen_size_px.map(|side| side as f32);
        pass.set_viewport(0.0, 0.0, width, height, 0.0, 1.0);
        pass.set_pipeline(&pipeline.pipeline);
        pass.set_bind_group(0, &pipeline.bindings, &[]);
        pass.set_vertex_buffer(0, buffer.slice(..));
        pass.draw(0..4, 0..quads.len() as u32);
    }
}
